# A mismatch fails its test and writes no file. Run the test with INSTA_UPDATE=always to accept the new text.
behavior:
  update: "no"
