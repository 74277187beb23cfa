"""Files of data already taken, as entries. A ValueError names the file, the line and the cause."""
