UPDATE accounts SET n = 1; SELECT sum(n) FROM accounts; INSERT INTO log VALUES (1, 'one');
UPDATE accounts SET n = 2; SELECT 1 / 0; SELECT 2;
UPDATE accounts SET n = 3; INSERT INTO log VALUES (1, 'twice');
UPDATE accounts SET n = 4; COMMIT; UPDATE accounts SET n = 5; SELECT 1 / 0;
SELECT sum(n) FROM accounts;
UPDATE accounts SET n = 6; ROLLBACK; UPDATE accounts SET note = 'kept';
UPDATE accounts SET n = 7; BEGIN; UPDATE accounts SET note = 'open';
ROLLBACK;
BEGIN; UPDATE accounts SET n = 8; SELECT 1 / 0; COMMIT;
SELECT 1; COMMIT;
ROLLBACK; SELECT sum(n) FROM accounts;
BEGIN; UPDATE accounts SET n = 9; COMMIT; BEGIN; UPDATE accounts SET n = 10;
SAVEPOINT a; UPDATE accounts SET n = 11; ROLLBACK TO a; COMMIT; SELECT sum(n) FROM accounts;
UPDATE accounts SET n = 12; SAVEPOINT a; SELECT 1;
UPDATE accounts SET n = 13; COMMIT AND CHAIN;
UPDATE accounts SET n = 14; BEGIN ISOLATION LEVEL SERIALIZABLE;
UPDATE accounts SET n = 15; INSERT INTO log VALUES (1, 'twice'); COMMIT; SELECT 1;
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SHOW transaction_isolation; SELECT sum(n) FROM accounts;
SET LOCAL work_mem = '5MB'; LOCK queue; SHOW work_mem;
SET TimeZone = 'Asia/Tokyo'; SELECT at FROM accounts WHERE k = 1 AND id = 1;;
SELECT 1; VACUUM queue;
SELECT 1; DISCARD ALL;
SELECT ';'; /* ; */ SELECT $x$;$x$ -- ;
 ; SELECT "Odd ""Name"""."K" FROM "Odd ""Name"""
-- data: 7,1
UPDATE accounts SET n = 16; COPY accounts (k, id) FROM STDIN (FORMAT csv); SELECT count(*) FROM accounts;
-- data: 8,x
UPDATE accounts SET n = 17; COPY accounts (k, id) FROM STDIN (FORMAT csv); SELECT 1;
SET standard_conforming_strings = off; SELECT 'a\'; SELECT 'b';
RESET ALL;
