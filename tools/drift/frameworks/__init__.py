"""The frameworks' side of their back ends. It runs in the user's interpreter."""
