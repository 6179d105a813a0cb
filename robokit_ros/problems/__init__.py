"""Problems that users define."""
