"""Tables, workspaces, the cluster and kernel set-up. It knows nothing of images or methods."""
