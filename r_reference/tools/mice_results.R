# What a mice result holds, and the scores that pmm gives to classes. Needs mice.R.

imputation_tables <- function(data, seed, ...) {
  options(matprod = "internal")
  imputed <- impute(data, seed, ...)
  long <- mice::complete(imputed, "long")
  events <- imputed$loggedEvents
  gaps <- imputed$imp[imputed$method != ""]
  list(
    long = lapply(long, as.numeric),
    first = unname(data.matrix(mice::complete(imputed))),
    last = unname(data.matrix(mice::complete(imputed, "all")[[imputed$m]])),
    imp = lapply(gaps, function(x) unname(as.matrix(x))),
    rows = lapply(gaps, function(x) as.numeric(rownames(x))),
    unimputed = unname(colSums(is.na(mice::complete(imputed)))),
    events = paste(events$it, events$im, events$dep, events$meth, events$out, collapse = "; ")
  )
}

class_scores <- function(codes, x) {
  scores <- mice:::quantify(factor(codes), rep(TRUE, length(codes)), cbind(1, x))
  list(scores = scores * sign(scores[1]))
}
