# The TMLE paper's comparison of estimators, by the packages that a user of R would call.
# The treatment is Z and the outcome Y. Each estimator gives a log odds ratio and its variance.

as_published <- function(data, for_outcome, for_score, libraries, caliper = 0.15) {
  complete <- data[!is.na(data$Y), ]
  score_model <- reformulate(for_score, "Z")
  complete$score <- fitted(glm(score_model, binomial(), complete))
  complete$weight <- with(complete, Z / score + (1 - Z) / (1 - score))
  matched <- MatchIt::matchit(score_model, complete, link = "linear.logit", caliper = caliper)
  design <- survey::svydesign(~1, weights = ~weight, data = complete)
  model <- reformulate(c("Z", for_outcome), "Y")
  of_treatment <- function(fit) c(coef(fit)[["Z"]], vcov(fit)["Z", "Z"])
  targeted <- function(rows, library) {
    odds <- tmle::tmle(
      rows$Y, rows$Z, rows[intersect(names(rows), c(for_outcome, for_score))],
      Delta = as.numeric(!is.na(rows$Y)), family = "binomial",
      Q.SL.library = library, g.SL.library = library, g.Delta.SL.library = library,
      cvQinit = FALSE, V.Q = 5, V.g = 5, V.Delta = 5, gbound = c(0.025, 0.975), alpha = 0.995,
      prescreenW.g = FALSE, evalATT = FALSE
    )$estimates$OR
    c(odds$log.psi, odds$var.log.psi)
  }
  rbind(
    "LR" = of_treatment(glm(model, binomial(), complete)),
    "PS matching" = of_treatment(glm(model, binomial(), complete[matched$weights > 0, ])),
    "PS covariate" = of_treatment(glm(update(model, ~ . + score), binomial(), complete)),
    "IPTW" = of_treatment(survey::svyglm(model, design, family = quasibinomial())),
    by_library(targeted, data, libraries)
  )
}

by_library <- function(targeted, data, libraries) {
  found <- lapply(list(CC = data[!is.na(data$Y), ], IPW = data), function(rows) {
    t(sapply(libraries, function(library) targeted(rows, library)))
  })
  labels <- paste0(names(libraries), " (", rep(names(found), each = length(libraries)), ")")
  `rownames<-`(do.call(rbind, found), labels)
}

# The marginal odds ratio in the rows `target`, by the delta method.
standardised <- function(model, rows, ids = ~1, target = 1) {
  design <- survey::svydesign(ids, weights = ~weights, data = rows)
  fit <- survey::svyglm(model, design, family = quasibinomial())
  share <- rows$weights * target / sum(rows$weights * target)
  arms <- sapply(0:1, function(arm) {
    x <- model.matrix(model, replace(rows, "Z", arm))
    p <- drop(plogis(x %*% coef(fit)))
    mean <- sum(share * p)
    c(qlogis(mean), colSums(share * p * (1 - p) * x) / (mean * (1 - mean)))
  })
  change <- unname(arms[, 2] - arms[, 1])
  c(change[1], change[-1] %*% vcov(fit) %*% change[-1])
}

# Each fold is predicted by learners that never saw it, with the weights of the full ensemble.
out_of_fold <- function(y, x, library, settings) {
  control <- SuperLearner::SuperLearner.CV.control(V = 5)
  ensemble <- function(rows, new) {
    SuperLearner::SuperLearner(
      y[rows], x[rows, , drop = FALSE], new, binomial(), library, cvControl = control
    )
  }
  folds <- SuperLearner::CVFolds(length(y), NULL, y, control)
  known <- which(!is.na(y))
  weights <- ensemble(known, x)$coef
  found <- matrix(NA, length(y), length(settings))
  for (fold in folds) {
    new <- lapply(settings, function(set) replace(x[fold, , drop = FALSE], names(set), set))
    found[fold, ] <- ensemble(setdiff(known, fold), do.call(rbind, new))$library.predict %*% weights
  }
  found
}

marginal <- function(data, for_outcome, for_score, libraries, caliper) {
  complete <- transform(data[!is.na(data$Y), ], weights = 1)
  score_model <- reformulate(for_score, "Z")
  complete$score <- fitted(glm(score_model, binomial(), complete))
  matched <- MatchIt::matchit(score_model, complete, link = "linear.logit", caliper = caliper)
  pairs <- droplevels(cbind(complete, pair = matched$subclass)[matched$weights > 0, ])
  model <- reformulate(c("Z", for_outcome), "Y")
  targeted <- function(rows, library) {
    w <- rows[intersect(names(rows), c(for_outcome, for_score))]
    delta <- as.numeric(!is.na(rows$Y))
    by_arm <- function(y) out_of_fold(y, cbind(A = rows$Z, w), library, list(c(A = 0), c(A = 1)))
    found <- corrected(list(
      Y = rows$Y, A = rows$Z, W = w, Delta = delta, family = "binomial", Q = by_arm(rows$Y),
      g1W = drop(out_of_fold(rows$Z, w, library, list(list()))),
      pDelta1 = if (any(delta == 0)) by_arm(delta), prescreenW.g = FALSE, evalATT = FALSE
    ))
    c(found$estimate$OR, found$covariance[5, 5])
  }
  rbind(
    "LR" = standardised(model, complete),
    "PS matching" = standardised(model, pairs, ~pair, pairs$Z),
    "PS covariate" = standardised(update(model, ~ . + score), complete),
    "IPTW" = standardised(model, transform(complete, weights = Z / score + (1 - Z) / (1 - score))),
    by_library(targeted, data, libraries)
  )
}

reported <- function(found) list(log_odds_ratio = found[, 1], std_error = sqrt(found[, 2]))

comparison <- function(data, for_outcome, for_score, library, options, seed) {
  options <- modifyList(list(m = 5, caliper = 0.15, as_published = FALSE), as.list(options))
  used <- data[!is.na(data$Z), c(union(for_outcome, for_score), "Z", "Y")]
  estimators <- if (options$as_published) as_published else marginal
  analyse <- function(rows) {
    estimators(rows, for_outcome, for_score, list(TMLE = library), options$caliper)
  }
  counts <- c(nrow(used), sum(is.na(used$Y)), sum(is.na(data$Z)))
  gaps <- replace(colMeans(is.na(used)), "Y", 0)
  set.seed(seed)
  if (all(gaps == 0)) return(c(reported(analyse(used)), list(counts = c(0, counts))))

  predictors <- mice::make.predictorMatrix(used)
  predictors[, gaps >= 0.4] <- 0
  imputed <- mice::mice(used, options$m, predictorMatrix = predictors, printFlag = FALSE)
  each <- sapply(seq_len(options$m), simplify = "array", function(i) {
    analyse(transform(mice::complete(imputed, i), Y = used$Y))
  })
  between <- apply(each[, 1, ], 1, var) * (1 + 1 / options$m)
  pooled <- cbind(rowMeans(each[, 1, ]), rowMeans(each[, 2, ]) + between)
  c(reported(pooled), list(counts = c(options$m, counts)))
}

outcome_risk <- function(z, w1, w2, w4) {
  plogis(-3 + z - 0.05 * w2 + 0.05 * w4 - 0.8 * w1 - 0.2 * w1 * w2)
}

# Given W1, the logit is normal.
true_odds_ratio <- function() {
  risk <- function(z, w1) {
    centre <- qlogis(outcome_risk(z, w1, 60, 97 - 7 * w1))
    spread <- sqrt((8 * (0.05 + 0.2 * w1))^2 + (30 * 0.05)^2)
    integrate(function(u) plogis(centre + spread * u) * dnorm(u), -12, 12, rel.tol = 1e-12)$value
  }
  exp(diff(qlogis(sapply(0:1, function(z) 0.4 * risk(z, 0) + 0.6 * risk(z, 1)))))
}

# One replicate of a scenario of Table 3, from the first draw to the last estimate.
study_replicate <- function(scenario, mechanism, seed) {
  n <- c(1000, 1000, 5000, 5000)[scenario]
  set.seed(seed)
  d <- data.frame(W1 = rbinom(n, 1, 0.6), W2 = rnorm(n, 60, 8), W3 = rnorm(n, 35, 6))
  d$W4 <- rnorm(n, 97 - 7 * d$W1, 30)
  d$W5 <- rbinom(n, 1, plogis(-2 + 0.05 * d$W2))
  d$W6 <- rbinom(n, 1, plogis(-12 + 0.5 * d$W3 - d$W1))
  d$Z <- rbinom(n, 1, plogis(-2 + 0.05 * d$W3 - 0.2 * d$W5 + 0.1 * d$W6))
  d$Y <- rbinom(n, 1, outcome_risk(d$Z, d$W1, d$W2, d$W4))
  lost <- c(0.2, 0.4, 0.2, 0.4)[scenario]
  data <- mice::ampute(d, lost, patterns = c(rep(1, 7), 0), mech = mechanism)$amp
  three <- list(TMLE1 = c("SL.glm", "SL.step", "SL.glm.interaction"))
  c(reported(as_published(data, c("W3", "W4"), c("W2", "W6"), three)), truth = true_odds_ratio())
}
