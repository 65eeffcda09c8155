# Standardised rates by glmer, from discharges on standard input to the file named. Prints the seconds that the fit took.
suppressMessages(library(lme4))
d <- read.csv(file("stdin"), colClasses = c(sex = "character"))
d$back <- as.integer(d$back == "true")
seconds <- system.time(fit <- glmer(back ~ scale(age) + sex + diagnosis + (1 | site), d, binomial))["elapsed"]
predicted <- tapply(predict(fit, type = "response"), d$site, sum)
expected <- tapply(predict(fit, type = "response", re.form = NA), d$site, sum)
rates <- data.frame(
  group = names(predicted),
  expected_rate = round(as.vector(expected / table(d$site)), 6),
  standardised_rate = round(as.vector(predicted / expected) * mean(d$back), 6)
)
write.csv(rates, commandArgs(TRUE)[1], row.names = FALSE)
cat(seconds, "\n")
