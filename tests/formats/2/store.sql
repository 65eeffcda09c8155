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
INSERT INTO "readmit_assignments" VALUES(0,'P0000399','listed','2024-06-01','2024-05-26',2.07615913845642680035e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(0,'P0001057','listed','2024-06-01','2024-05-30',1.81353759446728629578e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0000034','listed','2024-12-30','2024-12-16',1.75746970842934724377e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0000941','listed','2024-12-30','2024-12-14',1.51315269550286346511e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0000082','held_out','2024-12-30','2024-12-18',1.50023874739525803212e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0000663','held_out','2024-12-30','2024-12-15',1.23473724485232083658e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0001127','listed','2024-12-30','2024-12-24',1.15871771705715012612e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0000935','held_out','2024-12-30','2024-12-12',1.12538825382713036926e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0001011','listed','2024-12-30','2024-12-10',1.1222773757800802441e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0000730','held_out','2024-12-30','2024-12-19',1.10353967103298589158e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0001082','held_out','2024-12-30','2024-12-27',1.09267784857694200129e-01,'acc57d7b50ea');
INSERT INTO "readmit_assignments" VALUES(1,'P0001012','listed','2024-12-30','2024-12-01',1.07986942531957813562e-01,'acc57d7b50ea');
CREATE TABLE readmit_audit (
	id INTEGER NOT NULL, 
	time DATETIME NOT NULL, 
	user TEXT NOT NULL, 
	action TEXT NOT NULL, 
	patient_ids JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "readmit_audit" VALUES(1,'2027-01-02 12:05:36.767925','terminal:test','wrote the list to a file','["P0000399", "P0001057"]');
INSERT INTO "readmit_audit" VALUES(2,'2027-01-02 12:05:37.398870','terminal:test','started trial 1','[]');
INSERT INTO "readmit_audit" VALUES(3,'2027-01-02 12:05:37.559013','terminal:test','added the user ann','[]');
INSERT INTO "readmit_audit" VALUES(4,'2027-01-02 12:05:37.672588','ann','signed in','[]');
INSERT INTO "readmit_audit" VALUES(5,'2027-01-02 12:05:37.683551','ann','saw on the list','["P0000034", "P0000941", "P0001127", "P0001011", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(6,'2027-01-02 12:05:37.720935','ann','saw on the list','["P0000034", "P0000941", "P0001127", "P0001011", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(7,'2027-01-02 12:05:37.817968','terminal:test','added the user bob','[]');
INSERT INTO "readmit_audit" VALUES(8,'2027-01-02 12:05:37.912339','bob','signed in','[]');
INSERT INTO "readmit_audit" VALUES(9,'2027-01-02 12:05:37.918715','bob','saw on the list','["P0000941", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(10,'2027-01-02 12:05:37.923035','bob','saw on the list','["P0000941", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(11,'2027-01-02 12:05:38.018424','terminal:test','added the user cy','[]');
INSERT INTO "readmit_audit" VALUES(12,'2027-01-02 12:05:38.116404','cy','signed in','[]');
INSERT INTO "readmit_audit" VALUES(13,'2027-01-02 12:05:38.122612','cy','saw on the list','["P0000034", "P0000941", "P0001127", "P0001011", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(14,'2027-01-02 12:05:38.126913','cy','saw on the list','["P0000034", "P0000941", "P0001127", "P0001011", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(15,'2027-01-02 12:05:38.129973','terminal:test','removed the user cy','[]');
INSERT INTO "readmit_audit" VALUES(16,'2027-01-02 12:05:38.131088','terminal:test','added the user di@example.org','[]');
INSERT INTO "readmit_audit" VALUES(17,'2027-01-02 12:05:38.133974','ann','saw on the list','["P0000034", "P0000941", "P0001127", "P0001011", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(18,'2027-01-02 12:05:38.142465','ann','recorded a call','["P0000034"]');
INSERT INTO "readmit_audit" VALUES(19,'2027-01-02 12:05:38.146409','ann','saw on the list','["P0000034", "P0000941", "P0001127", "P0001011", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(20,'2027-01-02 12:05:38.151257','ann','recorded a call','["P0000034"]');
INSERT INTO "readmit_audit" VALUES(21,'2027-01-02 12:05:38.155446','ann','saw on the list','["P0000941", "P0001127", "P0001011", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(22,'2027-01-02 12:05:38.160236','ann','recorded a call','["P0000941"]');
INSERT INTO "readmit_audit" VALUES(23,'2027-01-02 12:05:38.163844','ann','saw on the list','["P0001127", "P0001011", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(24,'2027-01-02 12:05:38.168218','ann','recorded a call','["P0001127"]');
INSERT INTO "readmit_audit" VALUES(25,'2027-01-02 12:05:38.172267','ann','saw on the list','["P0001011", "P0001012"]');
INSERT INTO "readmit_audit" VALUES(26,'2027-01-02 12:05:38.177502','ann','corrected call 4','["P0001127"]');
INSERT INTO "readmit_audit" VALUES(27,'2027-01-02 12:05:38.193555','ann','opened the page','["P0001127"]');
INSERT INTO "readmit_audit" VALUES(28,'2027-01-02 12:05:38.215441','ann','recorded a call','["P0001011"]');
INSERT INTO "readmit_audit" VALUES(29,'2027-01-02 12:05:38.220279','ann','saw on the list','["P0001012"]');
INSERT INTO "readmit_audit" VALUES(30,'2027-01-02 12:05:38.225534','ann','corrected call 6','["P0001011"]');
INSERT INTO "readmit_audit" VALUES(31,'2027-01-02 12:05:38.236234','ann','opened the page','["P0001011"]');
INSERT INTO "readmit_audit" VALUES(32,'2027-01-02 12:05:38.243390','ann','took','["P0001012"]');
INSERT INTO "readmit_audit" VALUES(33,'2027-01-02 12:05:38.300591','ann','opened the page','["P0001012"]');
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
INSERT INTO "readmit_calls" VALUES(1,'P0000034','2027-01-02 12:05:38.139868','ann','no_answer','Rang twice.','2024-12-16','2024-12-30','earlier','6f3c563797b7e1536e741dc9be03dc4e10a5950d2d4309aa82d41983bc01f5a7',NULL,1.75746970842934724377e-01,'Northside',NULL,NULL);
INSERT INTO "readmit_calls" VALUES(2,'P0000034','2027-01-02 12:05:38.150380','ann','reached','Has her tablets.','2024-12-16','2024-12-30','latest','90e90e3f4ecfc9faac87d552cbf483ef677bf723126edcfdae26c6e2e296a27c',NULL,1.75746970842934724377e-01,'Northside',NULL,NULL);
INSERT INTO "readmit_calls" VALUES(3,'P0000941','2027-01-02 12:05:38.159355','ann','call_back','','2024-12-14','2024-12-30','latest','f49f48d38b33eb0906faa2f334d59f77767765095186f046940efb2cff7df063','2027-01-04',1.51315269550286346511e-01,'General',NULL,NULL);
INSERT INTO "readmit_calls" VALUES(4,'P0001127','2027-01-02 12:05:38.167428','ann','reached','Wrong button.','2024-12-24','2024-12-30','corrected','4c7fd5418fa463a399f93495f30df9087bc11588e16864aca77c099bd8f09987',NULL,1.15871771705715012612e-01,'Northside',NULL,NULL);
INSERT INTO "readmit_calls" VALUES(5,'P0001127','2027-01-02 12:05:38.167428','ann','declined','','2024-12-24','2024-12-30','latest','49bc9622617a76a3b042f667df0325e438f699c3f594137556094ef037304de3',NULL,1.15871771705715012612e-01,'Northside',4,'ann');
INSERT INTO "readmit_calls" VALUES(6,'P0001011','2027-01-02 12:05:38.214379','ann','reached','Wrong patient.','2024-12-10','2024-12-30','corrected','80b00f7f14a1cc4d94daa584e8a46952eda32f2c41a22a69080bb43b9edf1388',NULL,1.1222773757800802441e-01,'Riverside',NULL,NULL);
INSERT INTO "readmit_calls" VALUES(7,'P0001011','2027-01-02 12:05:38.214379','ann','withdrawn','','2024-12-10','2024-12-30','withdrawn','30c3f5563055071b5b8daebc39d4223b86599b980c8c340fc3eef8b56a8dd8f9',NULL,1.1222773757800802441e-01,'Riverside',6,'ann');
CREATE TABLE readmit_claims (
	patient_id TEXT NOT NULL, 
	user TEXT NOT NULL, 
	taken DATETIME NOT NULL, 
	PRIMARY KEY (patient_id)
);
INSERT INTO "readmit_claims" VALUES('P0001012','ann','2027-01-02 12:05:38.242984');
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
INSERT INTO "readmit_trials" VALUES(1,'2024-12-30',0.5,0.2,1.43286322264738780196e-01,4287,5,NULL);
CREATE TABLE readmit_users (
	name TEXT NOT NULL, 
	sites JSON NOT NULL, 
	added DATETIME NOT NULL, 
	password_hash TEXT, 
	removed DATETIME, 
	PRIMARY KEY (name)
);
INSERT INTO "readmit_users" VALUES('ann','[]','2027-01-02 12:05:37.556836','$argon2id$v=19$m=65536,t=3,p=4$rVgBGsPk69T8/HFRLz0z3A$Xsabn7Kymkl3wm/wxcqDoWtSOX8ceC82QcQ4aR7Rx+4',NULL);
INSERT INTO "readmit_users" VALUES('bob','["general"]','2027-01-02 12:05:37.817082','$argon2id$v=19$m=65536,t=3,p=4$z2fuZbKsKlCoeMNfJ1iCfw$M3ISsVWrGSIx3He1PxAW2iPMZaqApr2Z8xPKEEyGcdc',NULL);
INSERT INTO "readmit_users" VALUES('cy','[]','2027-01-02 12:05:38.017492',NULL,'2027-01-02 12:05:38.129229');
INSERT INTO "readmit_users" VALUES('di@example.org','[]','2027-01-02 12:05:38.130728',NULL,NULL);
CREATE INDEX readmit_calls_by_patient ON readmit_calls (patient_id, status);
CREATE INDEX readmit_calls_by_discharge ON readmit_calls (status, discharge);
CREATE INDEX readmit_calls_to_return ON readmit_calls (status, call_back_on);
CREATE UNIQUE INDEX readmit_calls_by_form ON readmit_calls (form);
COMMIT;
