"""Where a partner's data comes from. Each kind of source writes records and deletes into an intake."""
