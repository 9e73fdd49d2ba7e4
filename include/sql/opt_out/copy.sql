INSERT INTO detl.opt_out SELECT %s, name, listed, by_file, is_known, is_withdrawn FROM detl.opt_out WHERE partner = %s
