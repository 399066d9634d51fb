// The forward pass, the costs and the losses in JavaScript, checked through files:
//   refvarnorm vectors vectors && node examples/node_port.mjs vectors && refvarnorm check vectors
// A matrix is an array of rows, and w holds the network's arrays under the keys u1, b1, r1, ..., a, b_out.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const sum = (values) => values.reduce((total, value) => total + value, 0);
const dot = (a, b) => sum(a.map((value, i) => value * b[i]));
const affine = (matrix, vector, bias) => matrix.map((row, j) => dot(row, vector) + bias[j]);

// Each hidden layer has three arrays, and the readout has two.
const depth = (w) => (Object.keys(w).length - 2) / 3;

// Written so that no exponential overflows.
const softplus = (r) => Math.max(r, 0) + Math.log1p(Math.exp(-Math.abs(r)));

// JavaScript has no erf, so this sums Φ(z) = 1/2 + φ(z)·(z + z³/3 + z⁵/(3·5) + ...).
function normalCdf(z) {
  if (Math.abs(z) > 9) return z > 0 ? 1 : 0;
  let series = 0;
  let term = z;
  for (let n = 3; series + term !== series; n += 2) {
    series += term;
    term *= (z * z) / n;
  }
  const density = Math.exp((-z * z) / 2) / Math.sqrt(2 * Math.PI);
  return 0.5 + density * series;
}

const sigmas = {
  relu: (z) => Math.max(z, 0),
  gelu: (z) => z * normalCdf(z),
  silu: (z) => z / (1 + Math.exp(-z)),
};

// The output for one sample.
function forward(w, x, activation) {
  const sigma = sigmas[activation];
  let h = x;
  for (let l = 1; l <= depth(w); l++) {
    const s = w[`r${l}`].map((r) => softplus(r) + 1e-3);
    const g = affine(w[`u${l}`], h, w[`b${l}`]);
    h = g.map((z, j) => sigma(s[j] * z) / s[j]);
  }
  return affine(w.a, h, w.b_out);
}

// Each cost is a function of m, which holds the magnitudes of the entries of w.
const costs = {
  additive(m) {
    let q = m.b1.map(() => 0);
    for (let l = 1; l <= depth(m); l++) {
      q = m[`u${l}`].map((row, j) => q[j] + sum(row) + m[`b${l}`][j]);
    }
    const onePlusQ = q.map((value) => 1 + value);
    return sum(affine(m.a, onePlusQ, m.b_out));
  },
  path(m) {
    let p = m.u1[0].map(() => 1);
    for (let l = 1; l <= depth(m); l++) {
      p = affine(m[`u${l}`], p, m[`b${l}`]);
    }
    return sum(affine(m.a, p, m.b_out));
  },
};

function variation(w, cost, eps) {
  const magnitudes = (z) => (Array.isArray(z) ? z.map(magnitudes) : Math.sqrt(z * z + eps));
  const m = {};
  for (const key of Object.keys(w)) m[key] = magnitudes(w[key]);
  return costs[cost](m);
}

// The loss of one sample.
const losses = {
  mse(f, y) {
    return sum(f.map((value, i) => (value - y[i]) ** 2)) / f.length;
  },
  cross_entropy(f, label) {
    const top = Math.max(...f);
    const logSumExp = top + Math.log(sum(f.map((value) => Math.exp(value - top))));
    return logSumExp - f[label];
  },
};

// The answer to one case of the cross-check.
function port({ arrays: w, activation, x, y, objective }) {
  const output = x.map((sample) => forward(w, sample, activation));
  // Under a budget B, the output is multiplied by B/V, with the exact V.
  const factor = objective.budget === null ? 1 : objective.budget / variation(w, objective.cost, 0);
  const scaled = output.map((f) => f.map((value) => factor * value));
  const loss = sum(scaled.map((f, i) => losses[objective.loss](f, y[i]))) / x.length;
  const V = variation(w, objective.cost, objective.eps);
  return { output, V, loss, objective: loss + objective.lam * V };
}

const folder = process.argv[2];
const read = (name) => JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8"));
for (const name of read("index").cases) {
  writeFileSync(join(folder, "answers", `${name}.json`), JSON.stringify(port(read(name))));
}
