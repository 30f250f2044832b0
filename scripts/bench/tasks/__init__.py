"""What the jobs compute: each task through this package, and as its peers would."""
