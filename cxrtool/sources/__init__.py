"""Where samples come from: folders, archives, label tables, patient ids and the public sets."""
