# What a fit of survival.R reports, and independent answers where R's own are wrong.

cox_summary <- function(level, ...) {
  fit <- fit_cox(..., x = TRUE)
  summarised <- summary(fit, conf.int = level)
  table <- coef(summarised)
  tests <- rbind(summarised$logtest, summarised$waldtest, summarised$sctest, summarised$robscore)
  list(
    table = unname(cbind(exp(table[, 1]), table[, ncol(table) - 2:0, drop = FALSE],
                         summarised$conf.int[, 3:4, drop = FALSE])),
    vcov = unname(vcov(fit)),
    aic = AIC(fit),
    df = unname(tests[, "df"]),
    p_values = unname(tests[, "pvalue"]),
    dropped = length(fit$na.action),
    means = unname(fit$means),
    linear_predictors = fit$linear.predictors,
    dfbetas = as.vector(residuals(fit, "dfbetas")),
    unweighted_dfbeta = as.vector(residuals(fit, "dfbeta", weighted = FALSE)),
    weighted_martingale = unname(residuals(fit, weighted = TRUE)),
    weighted_schoenfeld = as.vector(residuals(fit, "schoenfeld", weighted = TRUE)),
    strata = paste(unique(basehaz(fit)$strata), collapse = "; ")
  )
}

# Breslow's expected events over each row's interval, with Tsiatis's variance; the delta method for
# a risk; and the robust score test from the score residuals at zero. Unused levels are dropped.
cox_definitions <- function(data, ...) {
  data <- droplevels(data)
  fit <- fit_cox(data = data, ..., ties = "breslow", cluster = "site", x = TRUE)
  null <- fit_cox(data = data, ..., ties = "breslow", iter_max = 0, x = TRUE)
  scores <- residuals(null, "score", collapse = data$site, weighted = TRUE)
  risk <- exp(drop(fit$x %*% coef(fit)) + model.offset(model.frame(fit)))
  at_risk <- outer(data$start, data$stop, "<") & outer(data$stop, data$stop, ">=")
  total <- drop((risk * data$w) %*% at_risk)
  means <- crossprod(at_risk, fit$x * risk * data$w) / total
  rise <- data$event * data$w / total
  exposure <- drop(at_risk %*% rise)
  gradient <- fit$x * exposure - at_risk %*% (rise * means)
  variance <- drop(at_risk %*% (rise / total)) + rowSums(gradient %*% vcov(fit) * gradient)
  linear <- predict(fit, type = "lp", se.fit = TRUE)
  list(
    coefficients = coef(fit),
    expected = unname(risk * exposure),
    expected_error = unname(risk * sqrt(variance)),
    risk_error = unname(exp(linear$fit) * linear$se.fit),
    robust_score = drop(colSums(scores) %*% solve(crossprod(scores), colSums(scores)))
  )
}
