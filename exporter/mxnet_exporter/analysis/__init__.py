"""What follows from a job's records. It is pure: readings and their times go in, and a snapshot comes out."""
