# A cohort from records in whole days, by walking through each subject's days one by one.

# The dose in force just after each of `days`; 0 is none.
dose_by_day <- function(own, days, overlap) {
  own <- own[order(own$start, own$dose, own$length), ]
  stop <- own$start + own$length
  dose <- numeric(length(days))
  for (i in seq_len(nrow(own))) {
    if (overlap == "extend" && i > 1 && own$dose[i] == own$dose[i - 1]) {
      stop[i] <- max(stop[i - 1], own$start[i]) + own$length[i]
    }
    if (overlap != "highest") dose[days >= own$start[i]] <- 0
    held <- days >= own$start[i] & days < stop[i]
    dose[held] <- pmax(dose[held], own$dose[i])
  }
  dose
}

cohort_by_day <- function(subjects, prescriptions, outcomes, visits, onsets, measurements,
                          washout = 0, min_length = 0, max_length = Inf, overlap = "latest",
                          time_scale = "calendar", outcomes_at_visits = TRUE, latency = 0,
                          dated = FALSE, ...) {
  stated <- with(prescriptions, ifelse(is.na(stop), length, stop - start))
  prescriptions$length <- pmin(pmax(stated, min_length, na.rm = TRUE), max_length)
  dropped <- numeric(4)
  rows <- NULL
  for (i in seq_len(nrow(subjects))) {
    own <- function(table) table[table$id == subjects$id[i], ]
    days <- subjects$entry[i]:subjects$exit[i]
    begins <- head(days, -1)
    ends <- days[-1]
    dose <- dose_by_day(own(prescriptions), days, overlap)
    recorded <- sort(unique(own(outcomes)$time))
    episodes <- recorded[diff(c(-Inf, recorded)) > washout]
    at_risk <- sapply(days, function(day) !any(recorded <= day & day < recorded + washout))
    clear <- recorded[diff(c(recorded, Inf)) > washout] + washout
    ill_from <- min(own(onsets)$time, Inf)
    known <- na.omit(own(measurements))
    level <- sapply(begins, function(day) {
      so_far <- known[known$time <= day, ]
      tail(c(subjects$level[i], so_far$level[order(so_far$time)]), 1)
    })
    visit <- ends %in% c(own(visits)$time, own(prescriptions)$start, if (outcomes_at_visits) recorded)
    cut <- visit | diff(dose) != 0 | ends %in% c(episodes, clear, ill_from, known$time, max(ends))
    first <- c(TRUE, head(cut, -1))
    origin <- if (time_scale == "follow_up") days[1] else if (dated) min(subjects$entry) else 0
    exposure <- sapply(1:2, function(active) {
      sapply(ends[cut], function(end) sum(head(dose, -1) == active & ends <= end - latency))
    })
    rows <- rbind(rows, cbind(
      subjects$id[i], begins[first] - origin, ends[cut] - origin, head(dose, -1)[first], visit[cut],
      dose[-1][cut], (ends %in% episodes)[cut], head(at_risk, -1)[first], level[first],
      subjects$age[i], (begins >= ill_from)[first],
      matrix(exposure, ncol = 2) / if (dated) 365.25 else 1
    ))
    dropped <- dropped + c(
      sum(!own(visits)$time %in% days), sum(!own(outcomes)$time %in% ends),
      sum(own(outcomes)$time %in% ends) - sum(episodes %in% ends),
      sum(own(prescriptions)$start > max(ends))
    )
  }
  list(rows = rows, dropped = dropped)
}
