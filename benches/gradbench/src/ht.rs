//! Hand tracking: how far a skinned, posed hand is from measured points.

use anyhow::Context;
use bprop::v2::prelude::*;
use serde_json::Value;

use crate::Request;
use crate::json::{floats, integers, nested};

#[derive(Tree)]
struct Hand {
    /// A matrix of 4 by 4 for each bone.
    base_relatives: Tensor,
    inverse_base_absolutes: Tensor,
    /// A row for each vertex.
    base_positions: Tensor,
    weights: Tensor,
    triangles: Tensor,
    /// A vertex or a triangle for each of the points.
    correspondences: Tensor,
    points: Tensor,
}

struct Skeleton {
    parents: Vec<i64>,
    is_mirrored: bool,
}

/// Matrices along the last two axes, from their entries in row-major order.
fn matrices(side: usize, entries: &[&Tensor]) -> Tensor {
    let joined = Concat { axis: -1 }.call(entries.iter().map(|entry| entry.expand_dims(-1)).collect::<Vec<_>>());
    joined.reshape([&entries[0].shape()[..], &[side, side]].concat())
}

/// Each bone turns about x, and then about z. A finger has two angles at its root, and one at each other joint.
fn joint_rotations(theta: &Tensor, bones: usize) -> Tensor {
    let angles = |of_joints: [i64; 3]| {
        let position = |bone: usize| match bone.checked_sub(2).map(|joint| (joint / 4, joint % 4)) {
            Some((finger @ ..5, joint @ ..3)) if of_joints[joint] >= 0 => 7 + 4 * finger as i64 + of_joints[joint],
            _ => 0,
        };
        theta.pad(vec![[1, 0]]).gather(Tensor::from((0..bones).map(position).collect::<Vec<_>>()), 0)
    };
    let (x, z) = (angles([0, 2, 3]), angles([1, -1, -1]));
    let (cx, sx, cz, sz, o, i) = (x.cos(), x.sin(), z.cos(), z.sin(), x.zeros_like(), x.ones_like());
    let about_x = matrices(4, &[&i, &o, &o, &o, &o, &cx, &-&sx, &o, &o, &sx, &cx, &o, &o, &o, &o, &i]);
    matrices(4, &[&cz, &-&sz, &o, &o, &sz, &cz, &o, &o, &o, &o, &i, &o, &o, &o, &o, &i]).batch_matmul(about_x)
}

fn wrist_rotation(angle_axis: &Tensor) -> Tensor {
    let squared = angle_axis.square().sum();
    let turns = squared.greater_equal(1e-8);
    let angle = turns.select(squared, 1.0).sqrt();
    let axis = angle_axis / &angle;
    let ([x, y, z], o) = (axis.unstack(0).array(), angle.zeros_like());
    let (cross, identity) = (matrices(3, &[&o, &-&z, &y, &z, &o, &-&x, &-&y, &x, &o]), Tensor::from([1.0; 3]).diag());
    let turned = &identity * angle.cos() + cross * angle.sin() + axis.expand_dims(1) * &axis * (1.0 - angle.cos());
    turns.select(turned, identity)
}

fn vertices(theta: &Tensor, hand: &Hand, skeleton: &Skeleton) -> Tensor {
    let bones = skeleton.parents.len();
    let relatives = hand.base_relatives.batch_matmul(joint_rotations(theta, bones)).unstack(0);
    let mut absolutes = Vec::<Tensor>::new();
    for (relative, &parent) in relatives.iter().zip(&skeleton.parents) {
        absolutes
            .push(absolutes.get(parent as usize).map_or_else(|| relative.clone(), |parent| parent.matmul(relative)));
    }
    let absolutes = Concat { axis: 0 }.call(absolutes).reshape([bones, 4, 4]);
    let transforms = absolutes.batch_matmul(&hand.inverse_base_absolutes).slice([0, 0, 0], [-1, 3, -1]);
    let mirror = Tensor::from_vec([3, 1, 1], vec![if skeleton.is_mirrored { -1.0 } else { 1.0 }, 1.0, 1.0]);
    // A vertex is the weighted sum of where each bone takes it.
    let shares = hand.weights.expand_dims(2) * hand.base_positions.expand_dims(1);
    let by_axis = (transforms.transpose([1, 0, 2]) * mirror).reshape([3, 4 * bones]);
    let turned = wrist_rotation(&theta.slice([0], [3])).matmul(by_axis);
    shares.reshape([hand.weights.shape()[0], 4 * bones]).dense(turned, Some(theta.slice([3], [3])))
}

/// `us` places each point in its triangle. Without any, a point belongs to a vertex.
fn errors(theta: &Tensor, us: &Tensor, hand: &Hand, skeleton: &Skeleton) -> Tensor {
    let vertices = vertices(theta, hand, skeleton);
    let on_hand = if us.shape().size() == 0 {
        vertices.gather(&hand.correspondences, 0)
    } else {
        let [a, b, c] =
            hand.triangles.gather(&hand.correspondences, 0).unstack(1).array().map(|at| vertices.gather(at, 0));
        let [u, v] = us.split(1, 2).array();
        &u * a + &v * b + (1.0 - u - v) * c
    };
    (&hand.points - on_hand).reshape([hand.points.shape().size()])
}

/// An error depends on the `us` of one point only, so those of all points share two columns.
fn compressed_jacobian((theta, us, hand): &(Tensor, Tensor, Hand), skeleton: &Skeleton) -> Result<Tensor> {
    let mut columns = vec![jacobian(|theta| errors(theta, us, hand, skeleton))(theta)?];
    if us.shape().size() > 0 {
        columns.insert(0, jacobian(|shift| errors(theta, &(us + shift), hand, skeleton))(&Tensor::from([0.0; 2]))?);
    }
    Ok(Concat { axis: 1 }.call(columns))
}

pub fn evaluate(request: &mut Request<'_>) -> anyhow::Result<Value> {
    let (input, data) = (request.input, &request.input["data"]);
    let model = &data["model"];
    let hand = Hand {
        base_relatives: floats(&model["base_relatives"])?,
        inverse_base_absolutes: floats(&model["inverse_base_absolutes"])?,
        base_positions: floats(&model["base_positions"])?,
        weights: floats(&model["weights"])?,
        triangles: integers(&model["triangles"])?,
        correspondences: integers(&data["correspondences"])?,
        points: floats(&data["points"])?,
    };
    let is_mirrored = model["is_mirrored"].as_bool().context("`is_mirrored` is not a bool")?;
    let skeleton = Skeleton { parents: integers(&model["parents"])?.to_vec()?, is_mirrored };
    let at = (floats(&input["theta"])?, floats(&input["us"])?, hand);
    match request.function {
        "objective" => nested(&request.time(|(theta, us, hand)| errors(theta, us, hand, &skeleton), &at)?),
        "jacobian" => nested(&request.time(|at| compressed_jacobian(at, &skeleton), &at)?),
        _ => request.unknown(),
    }
}
