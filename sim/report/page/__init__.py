"""The report as one page. Its script and style lie here too."""
