// The timeline and the tables are drawn here.
