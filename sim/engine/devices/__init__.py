"""What goes on in the devices while jobs run: pace, contention, memory and monitoring."""
