"""What a results folder keeps so that it can be run again, and what differs when it is."""
