"""Reading the text tables and JSON files that several formats use."""
