"""From stored runs and datasets to answers: reports, audits, shortcuts, and scores on other datasets."""
