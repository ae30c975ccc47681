"""Each paper's scenarios. No published result is known here."""
