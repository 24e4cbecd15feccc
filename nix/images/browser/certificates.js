// usage: certificates.js BUNDLE OWN_BUNDLE
// Prints a Chromium policy that trusts the certificates which only BUNDLE has. Chromium has its own list of public
// roots, with limits on some that a policy would lift.
const fs = require("fs");

function certificates(file) {
  const blocks = fs.readFileSync(file, "latin1").matchAll(/-----BEGIN CERTIFICATE-----([^-]+)-----END/g);
  return new Set(Array.from(blocks, (block) => block[1].replace(/\s/g, "")));
}

const [all, own] = process.argv.slice(2).map(certificates);
console.log(JSON.stringify({ CACertificates: [...all].filter((certificate) => !own.has(certificate)) }));
