category: batch-jobs
difficulty: medium
instruction: |-
  Tidy /app/downloads: move each file into a subfolder named after its extension, in lower case. For
  example, guide.PDF becomes /app/downloads/pdf/guide.PDF.
setup: |
  mkdir downloads
  for name in guide.PDF ticket.pdf prices.csv 'tax return.pdf' 'prices (old copy).csv'; do
    echo "$name" > "downloads/$name"
  done
solution: |
  cd downloads
  for file in *.*; do
    extension=${file##*.}
    mkdir -p "${extension,,}"
    mv "$file" "${extension,,}/"
  done
mistake:
  habit: spaces-in-names
  attempt: |
    cd downloads
    for file in *.*; do
      extension=${file##*.}
      mkdir -p ${extension,,}
      mv $file ${extension,,}/
    done
tests: |
  from pathlib import Path

  DOWNLOADS = Path("/app/downloads")


  def unfiled(*paths):
      return [path for path in paths if not (DOWNLOADS / path).is_file() or (DOWNLOADS / Path(path).name).exists()]


  def test_short_titles():
      missing = unfiled("pdf/guide.PDF", "pdf/ticket.pdf", "csv/prices.csv")
      assert not missing, f"these were not moved into place: {missing}"


  def test_long_titles():
      missing = unfiled("pdf/tax return.pdf", "csv/prices (old copy).csv")
      assert not missing, f"file names that contain whitespace were not moved into place: {missing}"
