// @ts-check
// Usage: node lint-css.js FILE
//
// Checks a style sheet against the grammar of CSS, by css-tree, as Debian has no stylelint. It
// finds syntax errors, unknown properties, values that do not suit them, and undefined variables.
'use strict';

const fs = require('fs');
const csstree = require('css-tree');

const path = process.argv[2];

/**
 * @param {number} line
 * @param {string} problem
 */
function complain(line, problem) {
    console.error(`${path}:${line}: ${problem}`);
    process.exitCode = 1;
}

const sheet = csstree.parse(fs.readFileSync(path, 'utf8'),
    {positions: true, onParseError: error => complain(error.line, error.message)});
const declarations = csstree.findAll(sheet, node => node.type === 'Declaration');
const variables = new Map(declarations.filter(({property}) => property.startsWith('--'))
    .map(({property, value}) => [property, csstree.generate(value)]));

for (const {property, value, loc} of declarations.filter(each => !variables.has(each.property))) {
    const text = csstree.generate(value).replace(/var\((--[\w-]+)\)/g, (use, name) => ` ${variables.get(name) ?? use} `);
    const {error} = csstree.lexer.matchProperty(property, text);

    if (error)
        complain(loc.start.line, text.includes('var(') ? `an undefined variable in ${text}` : error.message);
}
