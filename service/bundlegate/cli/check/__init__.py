"""What `bundlegate check` finds and how it says so. Its errors come from admission, its warnings from here."""
