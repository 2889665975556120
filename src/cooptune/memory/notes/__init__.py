"""Notes that outlast a prompt: their store, the policy that shows them, and their audit."""
