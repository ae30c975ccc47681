# The regressions on thousands of rows, which both sides draw from R's stream.

drawn_rows <- function(seed, rows, columns, levels) {
  set.seed(seed)
  data <- as.data.frame(matrix(rnorm(rows * columns), rows))
  data$region <- floor(runif(rows) * levels)
  data$ward <- floor(runif(rows) * levels) - 7
  data$u <- runif(rows)
  data$latent <- 2 * data$V1 - data$V2 + qlogis(runif(rows))
  data$row <- seq_len(rows)
  data
}

at_scale <- function(model, formula, ...) {
  data <- drawn_rows(...)
  formula <- as.formula(formula)
  errors <- function(covariance) unname(sqrt(diag(covariance)))
  if (model == "coxph") {
    fit <- coxph(formula, data, cluster = ward)
    return(list(estimate = unname(coef(fit)), std_error = errors(vcov(fit)), loglik = fit$loglik))
  }
  if (model == "multinom") {
    frame <- model.frame(formula, data)
    full <- multinom_in_full(model.matrix(formula, frame), model.response(frame))
    back <- diag(ncol(full$probabilities) - 1) %x% full$basis
    return(list(rough_estimate = drop(back %*% as.vector(t(coef(full$fit)))),
                rough_std_error = errors(back %*% solve(full$fit$Hessian, t(back))),
                loglik = -full$fit$deviance / 2))
  }
  fit <- glm(formula, binomial, data)
  predicted <- predict(fit, data, type = "response", se.fit = TRUE)
  list(estimate = unname(coef(fit)), std_error = errors(vcov(fit)),
       robust = errors(sandwich::vcovHC(fit)), clustered = errors(sandwich::vcovCL(fit, data$ward)),
       predicted = c(sum(predicted$fit * data$u), sum(predicted$se.fit * data$u)),
       slope = mean(dlogis(predict(fit))) * coef(fit)[["V2"]],
       contrast = mean(plogis(predict(fit) + coef(fit)[["V2"]] * (1 - data$V2)) -
                       plogis(predict(fit) - coef(fit)[["V2"]] * data$V2)))
}
