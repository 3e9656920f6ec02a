"""From a study file to stored records: configuration, plan, store and workers."""
