CREATE TABLE a (id int PRIMARY KEY, n varchar(10) CHARACTER SET latin1 DEFAULT 'x', t timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, s set('a','b'), e enum('it''s','b') NOT NULL, b bit(3) DEFAULT b'101', j json, f float(7,2), bo boolean, y year, tx text, bl blob, c char);
CREATE VIEW v AS SELECT 1;
