"""What several schedulers use. No scheduler lies here."""
