# One replicate of the TMLE paper's simulation, by the packages that a user of R would call.

study_replicate <- function(data, seed) {
  complete <- data[!is.na(data$Y), ]
  complete$score <- fitted(glm(Z ~ W2 + W6, binomial(), complete))
  complete$weight <- with(complete, Z / score + (1 - Z) / (1 - score))
  matched <- MatchIt::matchit(Z ~ W2 + W6, complete, link = "linear.logit", caliper = 0.15)
  design <- survey::svydesign(~1, weights = ~weight, data = complete)
  model <- Y ~ Z + W3 + W4
  of_treatment <- function(fit) c(coef(fit)[["Z"]], sqrt(vcov(fit)["Z", "Z"]))

  library <- c("SL.glm", "SL.step", "SL.glm.interaction")
  targeted <- function(rows) {
    odds <- tmle::tmle(
      rows$Y, rows$Z, rows[c("W2", "W3", "W4", "W6")],
      Delta = as.numeric(!is.na(rows$Y)), family = "binomial",
      Q.SL.library = library, g.SL.library = library, g.Delta.SL.library = library,
      cvQinit = FALSE, V.Q = 5, V.g = 5, V.Delta = 5, gbound = c(0.025, 0.975), alpha = 0.995,
      prescreenW.g = FALSE, evalATT = FALSE
    )$estimates$OR
    c(odds$log.psi, sqrt(odds$var.log.psi))
  }

  set.seed(seed)
  found <- rbind(
    "LR" = of_treatment(glm(model, binomial(), complete)),
    "PS matching" = of_treatment(glm(model, binomial(), complete[matched$weights > 0, ])),
    "PS covariate" = of_treatment(glm(update(model, ~ . + score), binomial(), complete)),
    "IPTW" = of_treatment(survey::svyglm(model, design, family = quasibinomial())),
    "TMLE1 (CC)" = targeted(complete),
    "TMLE1 (IPW)" = targeted(data)
  )
  list(log_odds_ratio = found[, 1], std_error = found[, 2])
}
