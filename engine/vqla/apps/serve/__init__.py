"""`vqla serve`: the page in `static`, and the server that decodes and answers for it."""
