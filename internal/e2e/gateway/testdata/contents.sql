-- session: owner
SELECT * FROM accounts ORDER BY k, id;
SELECT * FROM entries ORDER BY k, id;
SELECT * FROM events ORDER BY k, day;
SELECT * FROM audited ORDER BY k;
SELECT * FROM secrets ORDER BY k;
SELECT * FROM "Odd ""Name""" ORDER BY 1;
SELECT * FROM plans ORDER BY code;
SELECT * FROM log ORDER BY id, line;
SELECT * FROM queue ORDER BY id;
SELECT * FROM postings ORDER BY k, amount;
SELECT * FROM notes ORDER BY k, id;
SELECT k, id, moods, owner FROM tickets ORDER BY k, id;
