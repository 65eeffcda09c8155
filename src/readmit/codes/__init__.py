"""Medical knowledge: codes and their titles, the words for dispositions and statuses, and tests with their units."""
