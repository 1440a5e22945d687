"""`plugineval mutate`: removes one part of a plugin at a time, and sees which cases fall."""
