"""What an entry with named indices means: a program of loop nests, its checks, and its derivatives."""
