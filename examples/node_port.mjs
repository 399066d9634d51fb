// The forward pass, the costs and the losses in JavaScript, checked through files:
//   refvarnorm vectors vectors && node examples/node_port.mjs vectors && refvarnorm check vectors
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const sum = (values) => values.reduce((a, b) => a + b, 0);
const dot = (a, b) => sum(a.map((value, i) => value * b[i]));
const affine = (rows, u, b) => rows.map((h) => u.map((row, j) => dot(row, h) + b[j]));
const softplus = (r) => Math.max(r, 0) + Math.log1p(Math.exp(-Math.abs(r)));

// JavaScript has no erf. Φ(z) = 1/2 + φ(z)·(z + z³/3 + z⁵/(3·5) + ...).
function normal(z) {
  if (Math.abs(z) > 9) return z > 0 ? 1 : 0;
  let total = 0;
  for (let term = z, n = 3; total + term !== total; term *= (z * z) / n, n += 2) total += term;
  return 0.5 + (total * Math.exp((-z * z) / 2)) / Math.sqrt(2 * Math.PI);
}
const sigmas = { relu: (z) => Math.max(z, 0), gelu: (z) => z * normal(z), silu: (z) => z / (1 + Math.exp(-z)) };

function variation(w, depth, cost, eps) {
  const size = (z) => Math.sqrt(z * z + eps);
  const additive = cost === "additive";
  let q = additive ? w.b1.map(() => 0) : w.u1[0].map(() => 1);
  for (let l = 1; l <= depth; l++) {
    const incoming = (row, j) => (additive ? q[j] + sum(row.map(size)) : dot(row.map(size), q));
    q = w[`u${l}`].map((row, j) => incoming(row, j) + size(w[`b${l}`][j]));
  }
  const reach = additive ? q.map((value) => 1 + value) : q;
  return sum(w.a.map((row) => dot(row.map(size), reach))) + sum(w.b_out.map(size));
}

function sampleLoss(f, y, kind) {
  if (kind === "mse") return sum(f.map((value, c) => (value - y[c]) ** 2)) / f.length;
  const top = Math.max(...f);
  return Math.log(sum(f.map((value) => Math.exp(value - top)))) + top - f[y];
}

function port({ arrays: w, activation, x, y, objective: { loss: kind, cost, lam, eps, budget } }) {
  const depth = (Object.keys(w).length - 2) / 3;
  let h = x;
  for (let l = 1; l <= depth; l++) {
    const s = w[`r${l}`].map((r) => softplus(r) + 1e-3);
    h = affine(h, w[`u${l}`], w[`b${l}`]).map((g) => g.map((z, j) => sigmas[activation](s[j] * z) / s[j]));
  }
  const output = affine(h, w.a, w.b_out);
  const V = variation(w, depth, cost, eps);
  const factor = budget === null ? 1 : budget / variation(w, depth, cost, 0);
  const loss = sum(output.map((f, i) => sampleLoss(f.map((value) => factor * value), y[i], kind))) / x.length;
  return { output, V, loss, objective: loss + lam * V };
}

const folder = process.argv[2];
const read = (name) => JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8"));
for (const name of read("index").cases) {
  writeFileSync(join(folder, "answers", `${name}.json`), JSON.stringify(port(read(name))));
}
