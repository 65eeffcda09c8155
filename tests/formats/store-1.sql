BEGIN TRANSACTION;
CREATE TABLE readmit_about (
	format INTEGER NOT NULL, 
	simulated BOOLEAN
);
INSERT INTO "readmit_about" VALUES(1,1);
CREATE TABLE readmit_assignments (
	trial INTEGER NOT NULL, 
	patient_id TEXT NOT NULL, 
	arm TEXT NOT NULL, 
	day DATE NOT NULL, 
	discharge DATE NOT NULL, 
	risk DOUBLE NOT NULL, 
	model_id TEXT NOT NULL, 
	PRIMARY KEY (trial, patient_id)
);
INSERT INTO "readmit_assignments" VALUES(1,'C3','held_out','2024-06-01','2024-05-29',0.3,'abc');
CREATE TABLE readmit_audit (
	id INTEGER NOT NULL, 
	time DATETIME NOT NULL, 
	user TEXT NOT NULL, 
	action TEXT NOT NULL, 
	patient_ids JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "readmit_audit" VALUES(1,'2027-01-01 11:42:19.051087','terminal:test','added the user nurse1','[]');
INSERT INTO "readmit_audit" VALUES(2,'2027-01-01 11:42:19.059744','nurse1','recorded a call','["A1"]');
INSERT INTO "readmit_audit" VALUES(3,'2027-01-01 11:42:19.065129','nurse1','corrected call 1','["A1"]');
INSERT INTO "readmit_audit" VALUES(4,'2027-01-01 11:42:19.069180','nurse1','took','["B2"]');
CREATE TABLE readmit_calls (
	id INTEGER NOT NULL, 
	patient_id TEXT NOT NULL, 
	time DATETIME NOT NULL, 
	user TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	note TEXT NOT NULL, 
	discharge DATE NOT NULL, 
	as_of DATE NOT NULL, 
	status TEXT NOT NULL, 
	form TEXT NOT NULL, 
	call_back_on DATE, 
	risk DOUBLE, 
	site TEXT, 
	corrects INTEGER, 
	corrected_by TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "readmit_calls" VALUES(1,'A1','2027-01-01 11:42:19.053548','nurse1','no_answer','Wrong button.','2024-05-30','2024-06-01','corrected','1',NULL,0.25,'north',NULL,NULL);
INSERT INTO "readmit_calls" VALUES(2,'A1','2027-01-01 11:42:19.053548','nurse1','reached','Has her tablets.','2024-05-30','2024-06-01','latest','2',NULL,0.25,'north',1,'nurse1');
CREATE TABLE readmit_claims (
	patient_id TEXT NOT NULL, 
	user TEXT NOT NULL, 
	taken DATETIME NOT NULL, 
	PRIMARY KEY (patient_id)
);
INSERT INTO "readmit_claims" VALUES('B2','nurse1','2027-01-01 11:42:19.068665');
CREATE TABLE readmit_trials (
	number INTEGER NOT NULL, 
	started DATE NOT NULL, 
	holdout DOUBLE NOT NULL, 
	effect DOUBLE NOT NULL, 
	usual_risk DOUBLE NOT NULL, 
	size INTEGER NOT NULL, 
	top INTEGER NOT NULL, 
	ended DATE, 
	PRIMARY KEY (number)
);
INSERT INTO "readmit_trials" VALUES(1,'2024-06-01',0.5,0.2,0.25,2188,20,NULL);
CREATE TABLE readmit_users (
	name TEXT NOT NULL, 
	sites JSON NOT NULL, 
	added DATETIME NOT NULL, 
	password_hash TEXT, 
	removed DATETIME, 
	PRIMARY KEY (name)
);
INSERT INTO "readmit_users" VALUES('nurse1','["north"]','2027-01-01 11:42:19.048734','$argon2id$v=19$m=65536,t=3,p=4$9DwkdRcAiuJBj0dZD6ZYGg$uQW6CYjGhkLw1NaX79n/eUBtVWo2T0iutivmYOxJCaQ',NULL);
CREATE INDEX readmit_calls_by_patient ON readmit_calls (patient_id, status);
CREATE INDEX readmit_calls_by_discharge ON readmit_calls (status, discharge);
CREATE INDEX readmit_calls_to_return ON readmit_calls (status, call_back_on);
CREATE UNIQUE INDEX readmit_calls_by_form ON readmit_calls (form);
COMMIT;
