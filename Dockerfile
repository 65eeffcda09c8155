# The server. docs/guides/nightly.md says how to run it.
FROM python:3.12-slim
WORKDIR /source
COPY pyproject.toml README.md ./
COPY src src
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu "torch>=2.6,<3" \
    && pip install --no-cache-dir ".[serve,postgres]"
WORKDIR /
ENV HOME=/tmp USER=readmit NUMBA_CACHE_DIR=/tmp/numba
USER 10001
EXPOSE 8000
ENTRYPOINT ["readmit", "serve", "/model", "/records", "--store", "sqlite:////store/calls.sqlite", \
            "--host", "0.0.0.0", "--behind-tls-proxy"]
