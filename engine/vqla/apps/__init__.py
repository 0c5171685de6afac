"""What the commands do: stream, summarize, serve and igtl. Knows no command line."""
