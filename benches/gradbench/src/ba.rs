//! Bundle adjustment: the errors of projected points, and their sparse Jacobian.

use bprop::v2::prelude::*;
use serde_json::{Value, json};

use crate::Request;
use crate::json::{count, floats};

const CAMERA: usize = 11;
/// The entries in a row of the Jacobian of a reprojection error: those of a camera, a point and a weight.
const ROW: usize = CAMERA + 3 + 1;

type Vector = [Tensor; 3];

#[derive(Tree)]
struct Scene {
    cameras: Tensor,
    points: Tensor,
    /// These have an entry for each observation.
    weights: Tensor,
    features: Tensor,
    camera_of: Tensor,
    point_of: Tensor,
}

fn dot(a: &Vector, b: &Vector) -> Tensor {
    &a[0] * &b[0] + &a[1] * &b[1] + &a[2] * &b[2]
}

/// Rodrigues' formula, which without an angle is its own first order.
fn rotated(rotation: &Vector, x: &Vector) -> Vector {
    let squared = dot(rotation, rotation);
    let turns = squared.not_equal(0.0);
    let angle = turns.select(squared, 1.0).sqrt();
    let (cos, sin) = (turns.select(angle.cos(), 1.0), turns.select(angle.sin(), 1.0));
    let axis = rotation.clone().map(|component| component / &angle);
    let along = dot(&axis, x) * (1.0 - &cos);
    let cross = |i: usize| &axis[(i + 1) % 3] * &x[(i + 2) % 3] - &axis[(i + 2) % 3] * &x[(i + 1) % 3];
    std::array::from_fn(|i| &x[i] * &cos + cross(i) * &sin + &axis[i] * &along)
}

fn reprojection_error(unknowns: &[Tensor], feature: &Tensor) -> Vec<Tensor> {
    let (camera, point, weight) = (&unknowns[..CAMERA], &unknowns[CAMERA..], &unknowns[ROW - 1]);
    let seen =
        rotated(&std::array::from_fn(|i| camera[i].clone()), &std::array::from_fn(|i| &point[i] - &camera[3 + i]));
    let plane = [0, 1].map(|i| &seen[i] / &seen[2]);
    let radius = plane[0].square() + plane[1].square();
    let scale = (1.0 + &radius * (&camera[9] + &camera[10] * &radius)) * &camera[6];
    feature
        .unstack(0)
        .iter()
        .enumerate()
        .map(|(i, feature)| weight * (&plane[i] * &scale + &camera[7 + i] - feature))
        .collect()
}

fn weight_error(weight: &Tensor) -> Tensor {
    1.0 - weight.square()
}

fn stacked(parts: &[Tensor]) -> Tensor {
    Concat { axis: 0 }.call(parts.iter().map(|part| part.expand_dims(0)).collect::<Vec<_>>())
}

/// `f` of the unknowns and the feature of each observation.
fn for_each(scene: &Scene, f: impl Fn(&Vec<Tensor>, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let [camera, point] =
        [(&scene.cameras, &scene.camera_of), (&scene.points, &scene.point_of)].map(|(all, at)| all.gather(at, 0));
    let of_one = |[camera, point, weight, feature]: &[Tensor; 4]| {
        f(&camera.unstack(0).into_iter().chain(point.unstack(0)).chain([weight.clone()]).collect(), feature)
    };
    vmap(of_one)(&[camera, point, scene.weights.clone(), scene.features.clone()])
}

fn objective(scene: &Scene) -> Result<[Tensor; 2]> {
    Ok([
        for_each(scene, |unknowns, feature| Ok(stacked(&reprojection_error(unknowns, feature))))?,
        weight_error(&scene.weights),
    ])
}

fn counting(start: usize, count: usize, step: usize) -> Tensor {
    Tensor::from((0..count).map(|i| (start + i * step) as i32).collect::<Vec<_>>())
}

/// The starts of the rows, the columns and the values of a matrix in compressed rows.
fn sparse_jacobian(scene: &Scene) -> Result<[Tensor; 3]> {
    let blocks = for_each(scene, |unknowns, feature| {
        let row =
            |i: usize| grad(|unknowns: &Vec<Tensor>| reprojection_error(unknowns, feature).swap_remove(i))(unknowns);
        Ok(stacked(&[row(0)?, row(1)?].concat()))
    })?;
    let (n, m, p) = (scene.cameras.shape()[0], scene.points.shape()[0], scene.weights.shape()[0]);
    let of_weights = counting(CAMERA * n + 3 * m, p, 1);
    let columns = Concat { axis: 1 }.call([
        scene.camera_of.expand_dims(1) * CAMERA as i64 + counting(0, CAMERA, 1),
        scene.point_of.expand_dims(1) * 3i64 + counting(CAMERA * n, 3, 1),
        of_weights.expand_dims(1),
    ]);
    let joined =
        |first: Tensor, second: Tensor| Concat { axis: 0 }.call([first.reshape([first.shape().size()]), second]);
    Ok([
        joined(counting(0, 2 * p, ROW), counting(2 * p * ROW, p + 1, 1)),
        joined(columns.tile([1, 2]), of_weights),
        joined(blocks, vmap(grad(weight_error))(&scene.weights)?),
    ])
}

/// The protocol sends only the first block and the last entry.
fn ends<T: Element>(all: &Tensor) -> Result<Vec<T>> {
    let all = all.to_vec::<T>()?;
    Ok(all.iter().take(2 * ROW).chain(all.last()).copied().collect())
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let input = request.input;
    let (n, m, p) = (count(&input["n"])?, count(&input["m"])?, count(&input["p"])?);
    let copies =
        |name: &str, count: usize| anyhow::Ok(floats(&input[name])?.expand_dims(0).repeat_interleave(count, Some(0)));
    let scene = Scene {
        cameras: copies("cam", n)?,
        points: copies("x", m)?,
        weights: copies("w", p)?,
        features: copies("feat", p)?,
        camera_of: counting(0, p, 1).floor_mod(n as i64),
        point_of: counting(0, p, 1).floor_mod(m as i64),
    };
    match request.function {
        "objective" => {
            let [errors, of_weights] = request.time(objective, &scene)?;
            let (first, element) = (errors.gather(0i64, 0).to_vec::<f64>()?, of_weights.gather(0i64, 0).item::<f64>()?);
            Ok(
                json!({"reproj_error": {"elements": first, "repeated": p}, "w_err": {"element": element, "repeated": p}}),
            )
        }
        "jacobian" => {
            let [rows, columns, values] = request.time(sparse_jacobian, &scene)?;
            Ok(json!({"rows": ends::<i32>(&rows)?, "cols": ends::<i32>(&columns)?, "vals": ends::<f64>(&values)?}))
        }
        _ => request.unknown(),
    }
}
