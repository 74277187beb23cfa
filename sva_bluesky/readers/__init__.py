"""Files of data already taken, as entries. A UserError names the file, the line and the cause."""
