"""One reader a file: from a trace's own format to tasks, machines or recordings."""
