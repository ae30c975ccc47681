# Each function also returns the next uniform, which shows that both sides consumed as many.

start_stream <- function(seed, sample_kind = "Rejection") {
  suppressWarnings(set.seed(seed, sample.kind = sample_kind))
}

# A long run is recorded by its ends, and by a sum in which every draw and its place count. The
# sum reads fractions in single precision, because the last bit of log() varies by platform.
summarised <- function(draws) {
  draws <- as.double(draws)
  octets <- writeBin(draws, raw(), size = if (all(draws == floor(draws))) 8 else 4, endian = "little")
  list(
    head = head(draws, 40),
    tail = tail(draws, 5),
    checksum = sum(as.integer(octets) * (seq_along(octets) %% 1009 + 1)),
    following = runif(1)
  )
}

draw <- function(seed, family, n, parameters) {
  start_stream(seed)
  do.call(getExportedValue("stats", family), c(list(n), parameters))
}

draw_summary <- function(seed, family, n, parameters, like_r = FALSE) {
  summarised(draw(seed, family, n, parameters))
}

draw_last <- function(...) {
  draws <- draw(...)
  list(tail = as.double(tail(draws, 5)))
}

pick <- function(seed, sample_kind, n, size, replace, prob = NULL) {
  start_stream(seed, sample_kind)
  sample.int(n, size, replace, if (!is.null(prob)) rep_len(prob, n))
}

sample_summary <- function(...) summarised(pick(...))

sample_last <- function(...) list(tail = as.double(tail(pick(...), 5)))

resume <- function(seed, sample_kind, skipped) {
  start_stream(seed, sample_kind)
  runif(skipped)
  words <- as.double(.Random.seed)
  words[is.na(words)] <- -2^31
  list(state = words[c(1:4, 626)], state_total = sum(words), resumed = c(rnorm(2), sample.int(1000, 2)))
}
