"""Read the files that users hand us, as people, Windows and spreadsheets save them."""
