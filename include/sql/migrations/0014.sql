-- With the compiled rules, all else that it takes the SQL parser to know. Until it is there, the rules are compiled again.
ALTER TABLE detl.plan ADD analysis jsonb;
UPDATE detl.plan SET digest = NULL;
