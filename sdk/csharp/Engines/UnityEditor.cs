using System;
using System.Collections.Generic;
using UnityEngine;

// The members that the package uses, with the signatures of UnityCsReference 2021.3.
namespace UnityEditor
{
    public enum MessageType { None, Error }

    public enum BuildTarget { StandaloneLinux64, WebGL }

    public class Editor
    {
        public UnityEngine.Object target { get; set; } = null!;

        public SerializedObject serializedObject { get; } = new();

        public virtual void OnInspectorGUI() { }

        public virtual bool RequiresConstantRepaint() => false;

        protected static void DrawPropertiesExcluding(SerializedObject obj, params string[] propertyToExclude) { }
    }

    public class SerializedObject
    {
        public void Update() { }

        public bool ApplyModifiedProperties() => false;

        public SerializedProperty FindProperty(string propertyPath) => new();
    }

    public class SerializedProperty
    {
        public string stringValue { get; set; } = "";
    }

    public static class EditorGUILayout
    {
        public static bool PropertyField(SerializedProperty property) => false;

        public static int Popup(string label, int selectedIndex, string[] displayedOptions) => selectedIndex;

        public static string PasswordField(GUIContent label, string password) => password;

        public static void HelpBox(string message, MessageType type) { }
    }

    public static class EditorPrefs
    {
        private static readonly Dictionary<string, string> Values = new();

        public static string GetString(string key, string defaultValue) => Values.GetValueOrDefault(key, defaultValue);

        public static void SetString(string key, string value) => Values[key] = value;
    }

    public static class AssemblyReloadEvents
    {
        public delegate void AssemblyReloadCallback();

        public static event AssemblyReloadCallback? beforeAssemblyReload;

        public static void OnBeforeAssemblyReload() => beforeAssemblyReload?.Invoke();
    }

    public static class EditorApplication
    {
        public static bool isPlaying { get; }
    }

    public static class EditorUserBuildSettings
    {
        public static BuildTarget activeBuildTarget { get; }
    }

    public static class PlayerSettings
    {
        public static Guid productGUID { get; }
    }

    [AttributeUsage(AttributeTargets.Class)]
    public sealed class CustomEditor : Attribute
    {
        public CustomEditor(Type inspectedType, bool editorForChildClasses = false) { }
    }
}
