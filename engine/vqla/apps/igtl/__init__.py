"""`vqla igtl`: frames in and answers out over OpenIGTLink."""
