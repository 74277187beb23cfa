"""Plans that measure one point safely."""
