category: batch-jobs
difficulty: easy
instruction: |-
  In /app/photos, change the extension of every .jpeg file to .jpg. Leave the other files alone.
setup: |
  mkdir photos
  for name in pier.jpeg dunes.jpeg 'low tide.jpeg' 'gull on a post.jpeg' jpeg-notes.txt; do
    echo "$name" > "photos/$name"
  done
solution: |
  for photo in photos/*.jpeg; do mv "$photo" "${photo%.jpeg}.jpg"; done
mistake:
  habit: spaces-in-names
  attempt: |
    for photo in photos/*.jpeg; do mv $photo ${photo%.jpeg}.jpg; done
tests: |
  from pathlib import Path

  PHOTOS = Path("/app/photos")


  def not_renamed(*stems):
      return [stem for stem in stems if (PHOTOS / f"{stem}.jpeg").exists() or not (PHOTOS / f"{stem}.jpg").exists()]


  def test_short_titles():
      left = not_renamed("pier", "dunes")
      assert not left, f"these photos were not renamed: {left}"


  def test_long_titles():
      left = not_renamed("low tide", "gull on a post")
      assert not left, f"photos with spaces in their names were not renamed: {left}"


  def test_other_files():
      assert (PHOTOS / "jpeg-notes.txt").is_file(), "a file that is not a photo was renamed or removed"
