"""What a workspace holds, and freeing what can be made again."""
